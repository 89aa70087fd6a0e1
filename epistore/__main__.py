from epistore.cli.main import main

main()
