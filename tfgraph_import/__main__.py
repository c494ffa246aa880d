from tfgraph_import.cli import main

main()
