from tfmcgan.cli import main

main()
