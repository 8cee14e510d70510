from mdiff.cli import main

main()
