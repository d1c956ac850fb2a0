package dynamo_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/waypost/waypost/internal/dynamosim"
	"github.com/waypost/waypost/shared/store"
)

// insist repeats a send for as long as the store is busy, up to a deadline.
func (w *world) insist(change store.Change, deadline time.Time) {
	err := w.store.Commit(w.Context(), change)
	for errors.Is(err, store.ErrBusy) && time.Now().Before(deadline) {
		err = w.store.Commit(w.Context(), change)
	}
	w.must(err)
}

// If every blocked sender made the next leg, their transactions would cancel each other.
func TestACrowdBehindADeadSendGetsThrough(t *testing.T) {
	const senders, writeUnitsEach = 400, 30
	simulate(t, dynamosim.Config{Timed: true}, func(w *world) {
		inboxes := crowd(128)
		w.send("earlier", inboxes...)
		w.sim.Intercept(followScripts)
		_ = w.store.Commit(w.scripted(dying), sending("dead", inboxes...))

		deadline := time.Now().Add(5 * time.Second)
		usage := w.sim.Measure(func() {
			for i := range senders {
				w.Go(func() { w.insist(sending(fmt.Sprint("blocked-", i), inboxes[i%64]), deadline) })
			}
			w.Wait()
		})
		if usage.WriteUnits > senders*writeUnitsEach {
			w.Errorf("%d sends took %d write units", senders, usage.WriteUnits)
		}
		w.must(w.check())
	})
}

// Each leg takes so long that another request takes the send over meanwhile.
func TestATakeoverDoesNotUndoASlowLeg(t *testing.T) {
	simulate(t, dynamosim.Config{}, func(w *world) {
		w.sim.Intercept(func(c *dynamosim.Call) {
			if c.Operation == "TransactWriteItems" {
				c.Delay = 900 * time.Millisecond
			}
		})
		inboxes := crowd(128)
		w.Go(func() { w.send("slow", inboxes...) })
		time.Sleep(time.Second)
		deadline := time.Now().Add(5 * time.Second)
		for i := range 20 {
			w.Go(func() { w.insist(sending(fmt.Sprint("blocked-", i), inboxes[i]), deadline) })
		}
		w.must(w.check())
	})
}
