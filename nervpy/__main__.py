from nervpy.cli import main

main(prog_name="nervpy")
