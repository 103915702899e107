//go:build linux

// Sharedlog is durablelog for many processes. Start any number on one file, in
// any order. They meet in a shared-memory segment, where whichever leads writes
// and syncs the lines of all.
//
//	seq -f a%.0f 1000000 | sharedlog -metrics 127.0.0.1:9464 shared.log > a.acknowledged &
//	seq -f b%.0f 1000000 | sharedlog shared.log > b.acknowledged
//
// Kill any of them, even while it leads: the others carry on, and every line
// that was printed is in the log.
//
// The segment holds only who is waiting, and for what. Whoever starts when no other
// is running begins it afresh.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/wakeup/wakeup/examples/internal/journal"
	"github.com/wakeup/wakeup/examples/internal/lines"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/metrics"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

const (
	clients = 64           // in each process
	slots   = 64 * clients // room for 64 processes
)

func main() {
	log.SetFlags(0)
	metricsAddr := flag.String("metrics", "", "serve /metrics, for all the processes, at this `address`")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: sharedlog [-metrics ADDRESS] FILE")
	}
	if err := write(flag.Arg(0), *metricsAddr); err != nil {
		log.Fatal(err)
	}
}

func write(path, metricsAddr string) error {
	file, err := journal.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	// A leader writes everyone's records to its own file. Naming the segment
	// after the file makes sure that they all mean the same one.
	id, err := file.ID()
	if err != nil {
		return err
	}
	name := "sharedlog-" + id
	var set *sema.Set
	var commits *group.Group[journal.Record]
	cfg := shm.Config{Size: sema.SetSize(slots) + group.Size[journal.Record](slots), Fresh: true}
	segment, err := shm.Start(context.Background(), name, cfg, func(segment *shm.Segment) (err error) {
		if segment.Created() {
			// The last run may have died in Append since Open looked, and the
			// segment that knew of it is gone. Nobody else gets in meanwhile.
			if err := file.Repair(); err != nil {
				return err
			}
		}
		if set, err = sema.OpenSet(segment, "clients", sema.SetConfig{Slots: slots}); err != nil {
			return err
		}
		commits, err = group.Open(set, "commits", group.Config[journal.Record]{
			Run:      file.Append,
			MaxItems: journal.MaxBatch,
			Repair:   file.Repair, // a survivor runs this if a leader dies in Append
		})
		return err
	})
	if err != nil {
		return err
	}
	defer segment.Close()
	log.Print("segment: /dev/shm/", name)

	if metricsAddr != "" {
		if err := serveMetrics(metricsAddr, map[string]metrics.Source{"clients": set, "commits": commits}); err != nil {
			return err
		}
	}

	return lines.Serve(os.Stdin, clients, func(line string) {
		record, err := journal.NewRecord(line)
		if err == nil {
			err = commits.Submit(context.Background(), record)
		}
		switch {
		case err == nil:
			fmt.Println(line)
		case errors.Is(err, group.ErrOutcomeUnknown):
			// Its leader died. Sending it again could store it twice.
			log.Print("may or may not be stored: ", line)
		case errors.Is(err, group.ErrBroken):
			// The repair failed. Let the next start have a new segment.
			log.Fatal(errors.Join(err, segment.Remove()))
		default:
			log.Fatal(err)
		}
	})
}

// serveMetrics serves in the background for the rest of the process's life.
func serveMetrics(addr string, sources map[string]metrics.Source) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	collector, err := metrics.New(metrics.Config{Sources: sources})
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector)

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { log.Fatal(server.Serve(listener)) }()
	log.Printf("metrics: http://%s/metrics", listener.Addr())
	return nil
}
