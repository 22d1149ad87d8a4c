from oncue.cli.main import main

main()
