from driftnest.cli import main

main()
