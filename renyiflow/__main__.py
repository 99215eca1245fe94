from renyiflow.cli import main

main()
