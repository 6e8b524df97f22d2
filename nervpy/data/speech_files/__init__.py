"""Kaldi's and HTK's files. A fault names the file and the place, and no size is trusted before it is checked."""
