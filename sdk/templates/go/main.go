// A WASI command is a plugin with one tool, run. If it exits with an error, nothing that it wrote is kept.
package main

import (
	"fmt"
	"os"
	"strings"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "give the path of one file")
		os.Exit(2)
	}
	bytes, err := os.ReadFile(os.Args[1])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	text := string(bytes)
	lines := strings.Count(text, "\n")
	if text != "" && !strings.HasSuffix(text, "\n") {
		lines++
	}
	fmt.Printf("%d words, %d lines\n", len(strings.Fields(text)), lines)
}
