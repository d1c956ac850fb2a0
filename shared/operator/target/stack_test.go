package target_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/waypost/waypost/internal/dynamosim"
	"github.com/waypost/waypost/internal/testbed"
	"github.com/waypost/waypost/shared/operator/target"
	"github.com/waypost/waypost/shared/store"
)

// serveAsAWS makes the simulation the DynamoDB that this process finds.
func serveAsAWS(t *testing.T, sim *dynamosim.Sim) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, err := sim.Client().Options().HTTPClient.Do(r)
		if err != nil {
			t.Error(err)
			return
		}
		defer answer.Body.Close()
		w.WriteHeader(answer.StatusCode)
		_, _ = io.Copy(w, answer.Body)
	}))
	t.Cleanup(server.Close)
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	t.Setenv("AWS_REGION", "us-east-1")
	t.Setenv("AWS_ACCESS_KEY_ID", "dummy")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "dummy")
}

// abandonSend makes only the first transaction of a wide send, and returns an inbox that it has not reached.
func abandonSend(t *testing.T, sim *dynamosim.Sim) (unreached string) {
	expires := time.Now().Add(time.Hour)
	send := &store.Append{Receipt: store.NewRecord(store.Key{Partition: "sent#"}, nil, expires), Message: []byte("{}"), Expires: expires}
	for i := range 100 {
		send.Targets = append(send.Targets, store.Target{Inbox: fmt.Sprintf("r:%03d", i), Create: true})
	}
	sim.Intercept(func(c *dynamosim.Call) {
		if c.Find("_feed#r:060") != nil {
			c.Fate = dynamosim.Crash
		}
	})
	defer sim.Intercept(nil)
	if sim.Store(time.Now).Commit(dynamosim.Process(t.Context()), store.Change{Append: send}) == nil {
		t.Fatal("the send was not abandoned")
	}
	return "r:099"
}

// A restore marks all above a head as handled, so a send must not land there later.
func TestARestoredTableOpensWithItsSendsFinished(t *testing.T) {
	sim := dynamosim.New(t, dynamosim.Config{})
	d, _ := testbed.Deployment(t, sim.Store(time.Now), time.Now)
	if err := d.CheckFormat(t.Context()); err != nil {
		t.Fatal(err)
	}
	unreached := abandonSend(t, sim)
	serveAsAWS(t, sim)

	env := target.Env{Log: slog.New(slog.DiscardHandler), Now: time.Now}
	table, err := target.OpenTable(t.Context(), env, *d.Settings, dynamosim.Table, nil)
	if err != nil {
		t.Fatal(err)
	}
	box, err := table.Services().Store.Inbox(t.Context(), unreached)
	if err != nil || box.Head != 1 {
		t.Errorf("the last recipient's head is %d: %v", box.Head, err)
	}
}
