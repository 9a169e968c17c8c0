// Command kubectl-addons is the kubectl plugin that says where add-ons will land, and why one is Pending.
package main

import (
	"os"

	"github.com/addon-scheduler/addon-scheduler/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
