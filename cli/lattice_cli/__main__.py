from lattice_cli.main import main

main()
