from chad._cli import main

main()
