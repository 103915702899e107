//go:build linux

package wakebench

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/shm"
)

// A supervisor conducts one run.
type supervisor struct {
	spec  Spec
	seg   *shm.Segment
	board board
	// env has variables for every child.
	env []string
	// procs holds the leader, then the workers.
	procs     []*process
	events    chan event
	listeners sync.WaitGroup
	// opened is called once the leader has laid out the segment.
	opened func() error
}

// An event is a child's reply, or its failure.
type event struct {
	from  *process
	reply reply
	err   error
}

// stepExit is the reply that stands for a child's exit.
const stepExit step = "exit"

// died reports whether the child ended without saying why.
func (e event) died() bool { return e.err != nil && e.reply.Step == stepExit }

// An outcome is what one run measured.
type outcome struct {
	figures result.Figures
	backend string
}

// run leaves no child behind, whatever it returns.
func (s *supervisor) run(ctx context.Context) (out outcome, err error) {
	if s.board, err = openBoard(s.seg, s.spec); err != nil {
		return out, err
	}
	s.events = make(chan event)
	defer s.killAll()
	if err := s.open(ctx); err != nil {
		return out, err
	}
	if err := s.warmUp(ctx); err != nil {
		return out, err
	}
	window, err := s.measure(ctx)
	if err != nil {
		return out, err
	}
	return s.finish(ctx, window)
}

func (s *supervisor) leader() []*process { return s.procs[:1] }

func (s *supervisor) open(ctx context.Context) error {
	host := NoHost
	if s.spec.Procs == 0 && s.spec.Clients > 0 {
		host = 0
	}
	if err := s.spawn("leader", RoleLeader, host); err != nil {
		return err
	}
	if _, err := s.gather(ctx, s.leader(), stepOpen, s.patience(setupPatience)); err != nil {
		return err
	}
	if err := s.opened(); err != nil {
		return err
	}
	// Starting a few at a time keeps the supervisor answering signals.
	const wave = 32
	for first := 0; first < s.spec.Procs; first += wave {
		for host := first; host < min(first+wave, s.spec.Procs); host++ {
			if err := s.spawn(fmt.Sprintf("worker %d", host), RoleWorker, host); err != nil {
				return err
			}
		}
		if _, err := s.gather(ctx, s.procs[1+first:], stepOpen, s.patience(setupPatience)); err != nil {
			return err
		}
	}
	_, err := s.ask(ctx, s.leader(), stepReady, nil)
	return err
}

func (s *supervisor) spawn(name string, role Role, host int) error {
	p, err := spawn(name, s.seg, order{Step: stepOpen, Spec: s.spec, Role: role, Host: host}, s.env...)
	if err != nil {
		return err
	}
	s.procs = append(s.procs, p)
	s.listeners.Go(func() {
		var finished, complained bool
		exit := p.listen(func(r reply) {
			e := event{from: p, reply: r}
			if r.Error != "" {
				e.err, complained = fmt.Errorf("%s: %s", p, r.Error), true
			}
			finished = r.Step == stepFinish
			s.events <- e
		})
		if complained {
			return
		}
		if exit == nil && !finished {
			exit = errors.New("exit status 0")
		}
		if exit != nil {
			exit = fmt.Errorf("%s died: %w", p, exit)
		}
		s.events <- event{from: p, reply: reply{Step: stepExit}, err: exit}
	})
	return nil
}

// killAll returns the complaints that were still on their way.
func (s *supervisor) killAll() (complaints []event) {
	for _, p := range s.procs {
		p.kill()
	}
	ended := make(chan struct{})
	go func() {
		s.listeners.Wait()
		close(ended)
	}()
	for {
		select {
		case e := <-s.events:
			if e.reply.Error != "" {
				complaints = append(complaints, e)
			}
		case <-ended:
			return complaints
		}
	}
}

func (s *supervisor) warmUp(ctx context.Context) error {
	if _, err := s.ask(ctx, s.procs, stepStart, s.patience(setupPatience)); err != nil {
		return err
	}
	// Goroutines and threads come into being during their first operation.
	if s.spec.Rate == 0 {
		allServed := func() bool { return s.board.totals().served == max(s.spec.Clients, 1) }
		if err := s.until(ctx, allServed, 20*time.Millisecond, s.watchFirstOps()); err != nil {
			return err
		}
	}
	return s.pass(ctx, s.spec.Warmup)
}

// A window holds each process's usage at both ends of the measurement.
type window struct {
	length     time.Duration
	begin, end map[*process]reply
}

func (s *supervisor) measure(ctx context.Context) (w window, err error) {
	if w.begin, err = s.ask(ctx, s.procs, stepMark, s.patience(0)); err != nil {
		return w, err
	}
	began := time.Now()
	s.board.phase.Store(phaseMeasure)
	if s.spec.Transactions > 0 {
		enough := func() bool { return s.board.totals().measured >= s.spec.Transactions }
		err = s.until(ctx, enough, 100*time.Millisecond, s.watchOps())
	} else {
		err = s.pass(ctx, s.spec.Duration)
	}
	if err != nil {
		return w, err
	}
	s.board.phase.Store(phaseCooldown)
	w.length = time.Since(began)
	w.end, err = s.ask(ctx, s.procs, stepMark, s.patience(0))
	return w, err
}

func (s *supervisor) finish(ctx context.Context, w window) (outcome, error) {
	s.board.phase.Store(phaseDrain)
	if _, err := s.ask(ctx, s.procs, stepDrain, s.watchDrain()); err != nil {
		return outcome{}, err
	}
	var pss int64
	if s.spec.PSS { // all are alive and none is busy, so this delays no wake
		pss = proportionalMemory(s.procs)
	}
	stopped, err := s.ask(ctx, s.leader(), stepStop, s.patience(0))
	if err != nil {
		return outcome{}, err
	}
	report := stopped[s.procs[0]]
	out := outcome{report.Figures, report.Backend}
	out.figures.PSSBytes = pss

	latency, wake := make(samples), make(samples)
	for _, p := range s.procs {
		p.send(order{Step: stepFinish})
	}
	left := len(s.procs)
	err = s.await(ctx, nil, s.patience(setupPatience), func(e event) bool {
		latency.add(e.reply.Latency)
		wake.add(e.reply.Wake)
		if e.reply.Step == stepExit {
			left--
		}
		return left == 0
	})
	if err != nil {
		return out, err
	}
	out.figures.Latency, out.figures.WakeLatency = latency.percentiles(), wake.percentiles()
	return out, w.fill(&out.figures, s.board.totals())
}

// fill sets the figures that come from the tallies and the processes' usage.
func (w window) fill(f *result.Figures, sum totals) error {
	if sum.started != sum.completed {
		return fmt.Errorf("%d operations started but %d completed", sum.started, sum.completed)
	}
	if sum.measured == 0 {
		return fmt.Errorf("no operation completed in %v: use a longer --duration", w.length.Round(time.Microsecond))
	}
	f.Started, f.Completed, f.SlowestShare = sum.started, sum.completed, sum.slowestShare
	f.OpsPerSec = float64(sum.measured) / w.length.Seconds()
	// Each process read its meters at slightly different moments, all under
	// full load, so it is their rates that add up.
	for p, last := range w.end {
		begin, end := w.begin[p].Usage, last.Usage
		ops := f.OpsPerSec * time.Duration(end.At-begin.At).Seconds()
		f.CPUUSPerOp += result.Micros(time.Duration(end.CPUNS-begin.CPUNS)) / ops
		f.ContextSwitchesPerOp += float64(end.Switches-begin.Switches) / ops
		f.PeakThreads = max(f.PeakThreads, begin.Threads, end.Threads)
		f.PeakRSSBytes += end.PeakRSS
	}
	return nil
}
