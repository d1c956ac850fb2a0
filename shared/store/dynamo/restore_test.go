package dynamo_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/waypost/waypost/internal/dynamosim"
	"github.com/waypost/waypost/shared/store"
)

// tearing ends a request with part of one transaction applied, as a restored table can have it.
func tearing(leg int, applied func(*dynamosim.Call, *dynamosim.Action) bool) script {
	return func(c *dynamosim.Call, legs int) {
		if legs > leg {
			c.Fate = dynamosim.Crash
		}
		if legs != leg || c.Operation != "TransactWriteItems" {
			return
		}
		lost := slices.DeleteFunc(slices.Clone(c.Actions), func(a *dynamosim.Action) bool { return applied(c, a) })
		for i, a := range lost {
			a.Item["pk"], a.ConditionExpression = dynamosim.Value{S: new(fmt.Sprint("nowhere#", i))}, ""
		}
	}
}

// torn applies only the first item under a prefix, or else all but that one.
func torn(leg int, prefix string, only bool) script {
	return tearing(leg, func(c *dynamosim.Call, a *dynamosim.Action) bool { return (a == c.Find(prefix)) == only })
}

// checkRestoreAfter restores a table in which a send of three legs was torn.
func checkRestoreAfter(t *testing.T, tear script, raised string) {
	simulate(t, dynamosim.Config{}, func(w *world) {
		inboxes := crowd(100)
		w.sim.Intercept(followScripts)
		w.start(sending("torn", inboxes...), tear)
		w.Wait()

		s := w.sim.Store(time.Now)
		w.must(s.Recover(w.Context()))
		w.must(s.Skip(w.Context(), raised, 1000))
		w.drain()
		w.send("next", inboxes...)
		for _, inbox := range []string{inboxes[0], inboxes[47], inboxes[99]} {
			if last := lastMessage(w, s, inbox); last != "next" {
				w.Errorf("the reader of %s got as far as %q", inbox, last)
			}
		}
	})
}

func TestARestoredTableGetsOverHalfATransaction(t *testing.T) {
	tears := []struct {
		leg    int
		prefix string
		only   bool
	}{
		{1, "_message#", false}, {1, "_plan#", false}, {1, "_send#", false}, {1, "_head#", false}, {1, "_send#", true},
		{2, "_send#", false}, {2, "_feed#", false}, {2, "_send#", true},
		{3, "_plan#", true}, {3, "_send#", true},
	}
	for _, tear := range tears {
		for _, raised := range []string{"r:", "d:"} {
			t.Run(fmt.Sprint(tear, raised), func(t *testing.T) {
				checkRestoreAfter(t, torn(tear.leg, tear.prefix, tear.only), raised)
			})
		}
	}
}

func TestARestoredTableGetsOverAnyPartOfATransaction(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			share := random.Float64()
			tear := tearing(1+random.IntN(3), func(*dynamosim.Call, *dynamosim.Action) bool { return random.Float64() < share })
			checkRestoreAfter(t, tear, []string{"r:", "d:"}[seed%2])
		})
	}
}

func lastMessage(w *world, s store.Store, inbox string) (last string) {
	for after := uint64(0); ; {
		page, err := s.Read(w.Context(), inbox, after, everything)
		w.must(err)
		if err != nil || page.Next == after {
			return last
		}
		after = page.Next
		if len(page.Entries) > 0 {
			last = string(page.Entries[len(page.Entries)-1].Message)
		}
	}
}

func TestARestoreFinishesASendThatIsWhole(t *testing.T) {
	simulate(t, dynamosim.Config{}, func(w *world) {
		w.sim.Intercept(followScripts)
		w.start(sending("abandoned", wide...), dying)
		s := w.sim.Store(time.Now)
		w.must(s.Recover(w.Context()))
		for _, inbox := range []string{early, late} {
			if last := lastMessage(w, s, inbox); last != "abandoned" {
				w.Errorf("%s has %q", inbox, last)
			}
		}
	})
}

// The whole send holds its first inboxes, and needs one that the torn send holds.
func TestARestoreFinishesASendThatWaitsBehindATornOne(t *testing.T) {
	simulate(t, dynamosim.Config{}, func(w *world) {
		inboxes := crowd(200)
		w.sim.Intercept(followScripts)
		w.start(sending("torn", inboxes[60:]...), torn(1, "_plan#", false))
		w.start(sending("whole", inboxes[:100]...), dying)
		w.Wait()

		w.sim.Intercept(func(c *dynamosim.Call) {
			if c.Operation == "TransactWriteItems" {
				c.Delay = 400 * time.Millisecond // the torn send is not gone at once
			}
		})
		s := w.sim.Store(time.Now)
		w.must(s.Recover(w.Context()))
		if last := lastMessage(w, s, inboxes[99]); last != "whole" {
			w.Errorf("the last recipient has %q", last)
		}
	})
}

func TestAThrottledRestoreGivesUpNoSend(t *testing.T) {
	for _, prefix := range []string{"_send#", "_plan#", "_feed#"} {
		t.Run(prefix, func(t *testing.T) {
			simulate(t, dynamosim.Config{}, func(w *world) {
				w.sim.Intercept(followScripts)
				w.start(sending("abandoned", wide...), dying)
				w.Wait()

				w.sim.Intercept(throttling(prefix, time.Now().Add(11*time.Second)))
				s := w.sim.Store(time.Now)
				if err := s.Recover(w.Context()); !errors.Is(err, store.ErrBusy) {
					w.Errorf("the throttled restore gave %v", err)
				}
				w.sim.Intercept(nil)
				w.must(s.Recover(w.Context()))
				if last := lastMessage(w, s, late); last != "abandoned" {
					w.Errorf("the last recipient has %q", last)
				}
			})
		})
	}
}

// throttling refuses the reads and writes of items under a prefix, for a time.
func throttling(prefix string, until time.Time) func(*dynamosim.Call) {
	return func(c *dynamosim.Call) {
		if a := c.Find(prefix); a != nil && time.Now().Before(until) {
			a.Throttle = true
		}
	}
}
