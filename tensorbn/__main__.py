from tensorbn.cli import main

main()
