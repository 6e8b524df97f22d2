"""Long scenes: stretches of one length, made anew from folders of speech, words and noise.

`sources` lists those, `pool` holds their audio, and `marks` finds what is in it. `script` decides what is said when,
`acoustics` how it sounds, and `mixer` makes the scenes from both.
"""
