package sqlite

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/waypost/waypost/shared/store"
)

// maxQueued bounds the commits that wait for the writer. The others bound one
// transaction, so that nobody waits long behind a large one.
const (
	maxQueued     = 32768
	maxBatchRows  = 8192
	maxBatchBytes = 8 << 20
)

// job is one caller's part of a transaction. If apply refuses, it has written nothing.
type job struct {
	apply  func(*batch) error
	result error
	done   chan struct{}
}

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, change store.Change) error {
	if err := change.Validate(); err != nil {
		return err
	}
	return s.submit(ctx, func(b *batch) error {
		if s.refuses(&change) {
			// The retry of a send that was accepted is answered as ever.
			return cmp.Or(b.check(&change), store.ErrFull)
		}
		return b.commit(&change)
	})
}

// Skip implements store.Store.
func (s *Store) Skip(ctx context.Context, prefix string, floor uint64) error {
	return s.submit(ctx, func(b *batch) error {
		b.flush()
		b.exec("INSERT INTO floors VALUES (?1, ?2) ON CONFLICT DO UPDATE SET head = max(head, ?2)", prefix, int64(floor))
		b.exec("UPDATE inboxes SET head = ?2 WHERE head < ?2 AND substr(name, 1, length(?1)) = ?1", prefix, int64(floor))
		return nil
	})
}

// Finish implements store.Store. No append here needs several commits.
func (s *Store) Finish(ctx context.Context, row store.Key) error {
	return store.Apply(ctx, s, store.Delete(row))
}

// Recover implements store.Store. No append here is ever unfinished.
func (s *Store) Recover(context.Context) error { return nil }

// submit waits for the outcome even if ctx ends meanwhile: it is moments away.
func (s *Store) submit(ctx context.Context, apply func(*batch) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	j := &job{apply: apply, done: make(chan struct{})}
	if err := s.enqueue(j); err != nil {
		return err
	}
	<-j.done
	return j.result
}

func (s *Store) enqueue(j *job) error {
	s.closing.RLock()
	defer s.closing.RUnlock()
	if s.closed {
		return errClosed
	}
	select {
	case s.jobs <- j:
		return nil
	default:
		return fmt.Errorf("the disk is behind: %w", store.ErrBusy)
	}
}

// write is the one goroutine that changes the file.
func (s *Store) write(c *conn) {
	var sweep sweeper
	idle := time.NewTicker(time.Second)
	defer idle.Stop()
	for {
		select {
		case <-idle.C:
			s.tidy(c, &sweep)
		case first, open := <-s.jobs:
			if !open {
				s.stopped <- c.close()
				return
			}
			s.runBatch(c, first, &sweep)
		}
	}
}

// tidy is the writer's work of each second. What fails is tried again by the next.
func (s *Store) tidy(c *conn, sweep *sweeper) {
	now := s.Horizon().UnixMilli()
	err := s.space.transaction(c, "BEGIN", func() { sweep.step(c, now) })
	for err == nil && sweep.behind && len(s.jobs) == 0 {
		err = s.space.transaction(c, "BEGIN", func() { sweep.eraseMessages(c, now) })
	}
	sweep.scrubLog(c)
	s.space.measure(c)
	if s.options.Serving {
		s.space.refill()
	}
	// Health must come back although nobody sends to a server that is unhealthy.
	if s.space.fault.Load() != nil {
		s.space.note(s.space.transaction(c, "BEGIN IMMEDIATE", func() { c.exec("UPDATE commits SET count = count + 1") }))
	}
}

// runBatch commits first with every job that is waiting. No job gets its result,
// not even a refusal, before the transaction is on disk.
func (s *Store) runBatch(c *conn, first *job, sweep *sweeper) {
	var b *batch
	jobs := []*job{first}
	err := s.space.transaction(c, "BEGIN IMMEDIATE", func() {
		again := b != nil // the disk was full, so this try takes no more room than it must
		b = &batch{conn: c, inboxes: map[string]*inboxRow{}, now: s.options.Now()}
		b.lag = s.lag(b.now)
		for i := 0; i < len(jobs); i++ {
			jobs[i].result = jobs[i].apply(b)
			if len(s.jobs) == 0 {
				runtime.Gosched() // requests that are ready to run can then share this sync
			}
			if len(s.jobs) > 0 && !again && b.rows < maxBatchRows && b.bytes < maxBatchBytes {
				jobs = append(jobs, <-s.jobs)
			}
		}
		b.flush()
		if !again {
			sweep.keepPace(b, s.Horizon().UnixMilli())
		}
		s.tally.add(c)
	})
	s.space.note(err)
	if err == nil {
		s.tally.save()
		s.space.wrote(c, b)
	}
	for _, j := range jobs {
		if err != nil {
			j.result = err
		}
		close(j.done)
	}
	if err != nil {
		return
	}
	for _, name := range b.grown {
		s.waiters.wake(name)
	}
	if s.options.OnOutbox != nil {
		for _, key := range b.newOutboxRows {
			s.options.OnOutbox(key)
		}
	}
}
