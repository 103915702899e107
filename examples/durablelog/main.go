//go:build linux

// Durablelog is group commit in one process. It appends each line of its input
// to a log, and prints the line once it is on disk. Lines that arrive during one
// fdatasync share the next.
//
//	seq 100000 | durablelog numbers.log > acknowledged
//	durablelog -read numbers.log
//
// Kill it at any moment: every line that it printed is in the log.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/wakeup/wakeup/examples/internal/journal"
	"github.com/wakeup/wakeup/examples/internal/lines"
	"github.com/wakeup/wakeup/group"
)

const clients = 256

func main() {
	log.SetFlags(0)
	read := flag.Bool("read", false, "print the log's records")
	flag.Parse()

	var err error
	switch {
	case flag.NArg() != 1:
		log.Fatal("usage: durablelog [-read] FILE")
	case *read:
		err = journal.Read(flag.Arg(0), func(text string) { fmt.Println(text) })
	default:
		err = write(flag.Arg(0))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func write(path string) error {
	file, err := journal.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	// Batches never overlap, so the journal needs no mutex.
	commits := group.New(group.Config[journal.Record]{Run: file.Append, MaxItems: journal.MaxBatch})

	return lines.Serve(os.Stdin, clients, func(line string) {
		record, err := journal.NewRecord(line)
		if err == nil {
			err = commits.Submit(context.Background(), record)
		}
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(line)
	})
}
