package conformance

import (
	"bytes"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/waypost/waypost/internal/e2e"
	"github.com/waypost/waypost/shared/client"
)

func TestAWorkerSettlesEachKindOfMessage(t *testing.T) {
	each(t, all, func(t *testing.T, language sdk) {
		home := e2e.Embedded(t)
		alice, bob := register(t, home, "alice"), register(t, home, "bob")
		noSockets := proxy(t, home, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if isSocket(r) {
				http.NotFound(w, r)
				return
			}
			server.ServeHTTP(w, r)
		})
		asker, worker := language.connect(t, noSockets, alice), language.connect(t, noSockets, bob)
		worker.do(command{Op: "work"})

		_, err := alice.Reply(t.Context(), client.Message{ID: "earlier", FromID: bob.Card().AgentID.String()}, client.Reply{Body: []byte("an answer")})
		must(t, err)
		asker.do(text("send", bob, "crash"))
		asker.refuses(text("ask", bob, "refuse"), "QuestionFailed")
		asker.do(text("ask", bob, "fine"))
		worker.do(command{Op: "stop"})

		states := map[string]string{}
		history := worker.do(command{Op: "history"}).Messages
		for _, m := range history {
			states[string(m.Body)] = m.State
		}
		equal(t, "the states", states, map[string]string{"an answer": "unread", "crash": "unread", "refuse": "failed", "fine": "handled"})
		equal(t, "the replies", bodies(asker.do(command{Op: "history"}).Messages), []string{"re: fine", "the message could not be handled"})
		worker.do(command{Op: "retry", Ref: history[1].Ref})
		equal(t, "unread after a retry", bodies(worker.unread()), []string{"an answer", "crash", "refuse"})
	})
}

// The jobs here are slow, so the SDKs share one test and wait together.
func TestALeaseIsRenewedOrPassesOn(t *testing.T) {
	t.Parallel()
	home := e2e.Embedded(t)
	alice := register(t, home, "alice")
	asker := golang.connect(t, home.URL, alice)
	var survivors []driver
	renewals := make([]atomic.Int64, len(scripted))
	for i, language := range scripted {
		bob := register(t, home, "bob")
		counting := proxy(t, home, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			body, _ := io.ReadAll(r.Body) // the server refuses one that is cut short
			renewals[i].Add(int64(bytes.Count(body, []byte(`"action":"renew"`))))
			r.Body = io.NopCloser(bytes.NewReader(body))
			server.ServeHTTP(w, r)
		})
		doomed, other := language.connect(t, home.URL, bob), scripted[1-i].connect(t, counting, bob)
		asker.do(command{Op: "send", To: []string{bob.Name()}, Body: []byte("slow"), WantsReply: true})
		doomed.do(command{Op: "work", LeaseMs: 2000})
		doomed.waitUntilHandled(1)
		doomed.kill()
		other.do(command{Op: "work", LeaseMs: 6000})
		survivors = append(survivors, other)
	}
	for _, survivor := range survivors {
		survivor.waitUntilHandled(1)
	}
	for i, survivor := range survivors {
		// A stop waits for the job.
		equal(t, "what the survivor ran", survivor.do(command{Op: "stop"}).Texts, []string{"slow"})
		equal(t, "whether the lease was renewed", renewals[i].Load() > 0, true)
		equal(t, "the state", survivor.do(command{Op: "history"}).Messages[0].State, "handled")
	}
	equal(t, "the answers", bodies(asker.unread()), []string{"re: slow", "re: slow"})
}

func TestReplicasInAllLanguagesShareTheWork(t *testing.T) {
	t.Parallel()
	home := e2e.Embedded(t)
	alice, bob := register(t, home, "alice"), register(t, home, "bob")
	var replicas []driver
	for _, language := range all {
		replica := language.connect(t, home.URL, bob)
		replica.do(command{Op: "work"})
		replicas = append(replicas, replica)
	}
	drafts, want := numbered(bob, 400)
	golang.connect(t, home.URL, alice).do(command{Op: "send_all", Drafts: drafts})

	// Those that stop early give back what they have not started.
	var got []string
	for _, replica := range replicas[1:] {
		got = append(got, replica.do(command{Op: "stop"}).Texts...)
	}
	replicas[0].waitUntilHandled(len(want) - len(got))
	got = append(got, replicas[0].do(command{Op: "stop"}).Texts...)
	equal(t, "what the handlers got", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func TestAWorkerAndAnAskerOutlastARestore(t *testing.T) {
	each(t, scripted, func(t *testing.T, language sdk) {
		home := e2e.Embedded(t)
		alice, bob := register(t, home, "alice"), register(t, home, "bob")
		asker, worker := language.connect(t, home.URL, alice), language.connect(t, home.URL, bob)
		worker.do(command{Op: "work"})
		asker.do(text("ask", bob, "before"))
		backup := filepath.Join(t.TempDir(), "backup")
		e2e.Run(t, home.Operator("backup", backup))
		home.Kill()
		e2e.Run(t, home.Operator("restore", backup))
		home.Start()
		equal(t, "the answer", bodies(asker.do(text("ask", bob, "after")).Messages), []string{"re: after"})
	})
}

func TestAMessageByANPIsMarkedAndNeverSkipped(t *testing.T) {
	each(t, scripted, func(t *testing.T, language sdk) {
		home := e2e.Embedded(t)
		alice, bob, eve := register(t, home, "alice"), register(t, home, "bob"), register(t, home, "eve")
		for _, agent := range []*client.Agent{alice, bob, eve} {
			must(t, agent.Publish(t.Context()))
		}
		group, err := alice.CreateGroup(t.Context(), client.GroupProfile{}, client.DefaultGroupPolicy(), bob.DID(), eve.DID())
		must(t, err)
		_, err = bob.UpdateSenders(t.Context(), client.SenderUpdate{Block: []string{eve.Name()}})
		must(t, err)
		send := func(from *client.Agent, draft client.Draft) {
			_, err := from.Send(t.Context(), draft)
			must(t, err)
		}
		send(alice, client.Draft{To: []string{bob.DID()}, Body: []byte("question"), WantsReply: true})
		send(eve, client.Draft{Group: group.DID, Body: []byte("blocked")})
		send(alice, client.Draft{Group: group.DID, Body: []byte("to all")})

		d := language.connect(t, home.URL, bob)
		var got []message
		e2e.Eventually(t, "the group's message has come", func() bool {
			got = slices.DeleteFunc(d.unread(), func(m message) bool { return m.ClaimedFrom == group.DID })
			return slices.Contains(bodies(got), "to all")
		})
		equal(t, "the messages", bodies(got), []string{"question", "to all"})
		for _, m := range got {
			equal(t, "the sender", []string{m.From, m.ClaimedFrom, m.Fault}, []string{"", alice.DID(), "Unverified"})
		}
		d.refuses(command{Op: "reply", Ref: got[0].Ref}, "Invalid")

		d.do(command{Op: "work"})
		d.waitUntilHandled(2)
		equal(t, "what the handler got", d.do(command{Op: "stop"}).Texts, []string{"question", "to all"})
		history := d.do(command{Op: "history"}).Messages
		unanswered := history[slices.IndexFunc(history, func(m message) bool { return m.WantsReply })]
		equal(t, "the state of a question that cannot be answered", unanswered.State, "failed")
	})
}

func TestAReaderIsToldOfExpiredMessages(t *testing.T) {
	each(t, scripted, func(t *testing.T, language sdk) {
		home := e2e.Embedded(t, "WAYPOST_ROUTER_RETENTION=1s")
		alice := register(t, home, "alice")
		golang.connect(t, home.URL, alice).do(text("send", alice, "too late"))
		d := language.connect(t, home.URL, alice)
		e2e.Eventually(t, "the reader is told", func() bool { return d.next().Fault == "Expired" })
		d.do(command{Op: "acknowledge", Ref: d.next().Ref})
		equal(t, "unread messages", len(d.unread()), 0)
	})
}
