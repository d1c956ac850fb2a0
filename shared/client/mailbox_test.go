package client_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waypost/waypost/internal/testbed"
	"github.com/waypost/waypost/shared/client"
)

func draftTo(to, text string) client.Draft { return client.Draft{To: []string{to}, Body: []byte(text)} }

func bodies(messages []client.Message) string {
	var texts []string
	for _, message := range messages {
		texts = append(texts, string(message.Body))
	}
	return strings.Join(texts, " ")
}

// unread checks what a look returns.
func unread(t testing.TB, agent *client.Agent, query client.Query, want string) []client.Message {
	t.Helper()
	page, err := agent.Look(t.Context(), query)
	must(t, err)
	if bodies(page.Messages) != want {
		t.Fatalf("%s has %q, want %q", agent.Name(), bodies(page.Messages), want)
	}
	return page.Messages
}

func next(t testing.TB, agent *client.Agent) client.Message {
	t.Helper()
	page, err := agent.Wait(t.Context(), client.Query{Limit: 1})
	must(t, err)
	return page.Messages[0]
}

func history(t testing.TB, agent *client.Agent, query client.HistoryQuery) (messages []client.Message) {
	t.Helper()
	for message, err := range agent.History(t.Context(), query) {
		must(t, err)
		messages = append(messages, message)
	}
	return messages
}

func inFolder(t testing.TB, agent *client.Agent) *client.Agent {
	t.Helper()
	kept, err := client.Folder(t.TempDir()).Import(agent)
	must(t, err)
	return kept
}

func TestAMessageIsUnreadUntilItIsAcknowledged(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	carol := register(t, p.client, "carol")
	send(t, p.alice, "bob", "one")
	time.Sleep(2 * time.Millisecond)
	send(t, p.alice, p.bob.DID(), "two")
	time.Sleep(2 * time.Millisecond)
	send(t, carol, "bob", "three")

	unread(t, p.bob, client.Query{}, "one two three")
	all := unread(t, p.bob, client.Query{}, "one two three")
	for _, message := range all[:2] {
		if message.FromName != "alice" || message.Thread != message.ID || time.Since(message.Time) > time.Minute {
			t.Errorf("got %+v", message)
		}
	}
	unread(t, p.bob, client.Query{Filter: client.Filter{With: "Alice"}}, "one two")
	unread(t, p.bob, client.Query{Filter: client.Filter{With: carol.DID()}, Limit: 1}, "three")
	unread(t, p.bob, client.Query{Filter: client.Filter{Thread: all[1].ID}}, "two")

	wantError(t, p.bob.Acknowledge(t.Context(), "r1-000000", " "+strings.ToUpper(all[1].Ref), strings.Repeat("é", 999)), client.ErrNotFound)
	unread(t, p.bob, client.Query{}, "one three")
	handled, err := p.bob.Fetch(t.Context(), all[1].Ref)
	if err != nil || handled.State != client.StateHandled || string(handled.Body) != "two" {
		t.Fatalf("fetched %+v, %v", handled, err)
	}
	_, err = p.alice.Fetch(t.Context(), all[1].Ref)
	wantError(t, err, client.ErrNotFound)
}

func TestWaitTellsAnOutageFromSilence(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	wait := func(d time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), d)
		defer cancel()
		_, err := p.bob.Wait(ctx, client.Query{})
		wantError(t, err, context.DeadlineExceeded)
		return err
	}
	if err := wait(100 * time.Millisecond); errors.Is(err, client.ErrUnavailable) {
		t.Fatal(err)
	}
	p.Stop()
	wantError(t, wait(500*time.Millisecond), client.ErrUnavailable)
	p.Resume()
}

func TestLabelsTravelByBothProtocols(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	group, err := p.alice.CreateGroup(t.Context(), client.GroupProfile{DisplayName: "plans"}, client.DefaultGroupPolicy(), "bob")
	must(t, err)
	for _, agent := range []*client.Agent{p.alice, p.bob} {
		must(t, agent.Acknowledge(t.Context(), next(t, agent).Ref))
	}
	for _, draft := range []client.Draft{{To: []string{"bob"}}, {To: []string{"bob"}, Unsealed: true}, {To: []string{p.bob.DID()}}, {Group: group.DID}} {
		draft.Body, draft.ContentType, draft.Thread, draft.Extra = []byte("# ship?"), "text/markdown", "topic", []byte(`{"n":1}`)
		question, err := p.alice.SendQuestion(t.Context(), draft)
		must(t, err)
		got := next(t, p.bob)
		if got.Thread != "topic" || !got.WantsReply || got.ContentType != "text/markdown" || string(got.Extra) != `{"n":1}` || got.FromName != "alice" {
			t.Fatalf("got %+v", got)
		}
		_, err = p.bob.Reply(t.Context(), got, client.Reply{Body: []byte("thinking"), Status: client.StatusProgress})
		must(t, err)
		unread(t, p.bob, client.Query{}, "# ship?")
		_, err = p.bob.Reply(t.Context(), got, client.Reply{Body: []byte("yes")})
		must(t, err)
		unread(t, p.bob, client.Query{}, "")

		var progress []client.Message
		answer, err := p.alice.Await(t.Context(), question, func(m client.Message) { progress = append(progress, m) })
		must(t, err)
		byRouter := got.FromID != ""
		if bodies(append(progress, answer)) != "thinking yes" || answer.Thread != "topic" || answer.Sealed != byRouter || answer.Group != "" {
			t.Fatalf("got %+v after %+v", answer, progress)
		}
	}
}

func TestReplyToAll(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	carol := register(t, p.client, "carol")
	_, err := p.alice.Send(t.Context(), client.Draft{To: []string{"bob", "carol"}, Body: []byte("plan")})
	must(t, err)
	plan := next(t, p.bob)
	for _, reply := range []client.Reply{{Body: []byte("private")}, {Body: []byte("public"), All: true}} {
		_, err = p.bob.Reply(t.Context(), plan, reply)
		must(t, err)
	}
	unread(t, p.alice, client.Query{}, "private public")
	unread(t, carol, client.Query{}, "plan public")
	unread(t, p.bob, client.Query{}, "")
}

func TestOnlyWhoeverWasAskedCanAnswer(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	mallory := register(t, p.client, "mallory")
	answered := make(chan client.Message)
	go func() {
		answer, _ := p.alice.Ask(t.Context(), draftTo("bob", "ship?"))
		answered <- answer
	}()
	question := next(t, p.bob)
	overheard := question
	overheard.Ref = ""
	for _, reply := range []client.Reply{{Body: []byte("forged")}, {Body: []byte("broken"), Status: client.StatusFailed}} {
		_, err := mallory.Reply(t.Context(), overheard, reply)
		must(t, err)
	}
	send(t, p.bob, "alice", "unrelated")
	_, err := p.bob.Reply(t.Context(), question, client.Reply{Body: []byte("yes")})
	must(t, err)
	if answer := <-answered; string(answer.Body) != "yes" {
		t.Fatalf("got %+v", answer)
	}
	unread(t, p.alice, client.Query{}, "forged broken unrelated")
}

func TestAnAnswerCanBeCollectedLater(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	draft := draftTo("bob", "ship?")
	draft.Key = "release-7"
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() {
		_, err := p.alice.Ask(ctx, draft)
		failed <- err
	}()
	question := next(t, p.bob)
	cancel()
	wantError(t, <-failed, context.Canceled)
	_, err := p.bob.Reply(t.Context(), question, client.Reply{Body: []byte("yes")})
	must(t, err)

	later := p.through(t, p.alice, client.Options{})
	rebuilt, err := later.QuestionFor(t.Context(), question.ID, draft)
	must(t, err)
	collected, err := later.Await(t.Context(), rebuilt, nil)
	must(t, err)
	unread(t, later, client.Query{}, "yes")
	repeated, err := later.Ask(t.Context(), draft)
	must(t, err)
	if collected.Ref != repeated.Ref {
		t.Fatalf("got %+v and %+v", collected, repeated)
	}
	unread(t, later, client.Query{}, "")
	unread(t, p.bob, client.Query{}, "")
}

func TestManyQuestionsEachGetTheirOwnAnswer(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	for range 3 {
		startWork(t, p.through(t, p.bob, client.Options{}), client.WorkOptions{Parallel: 2}, echo)
	}
	startWork(t, p.alice, client.WorkOptions{}, func(context.Context, client.Message) (client.Reply, error) {
		t.Error("the asker's own worker took an answer")
		return client.Reply{}, nil
	})
	var askers sync.WaitGroup
	for i := range 60 {
		askers.Go(func() {
			answer, err := p.alice.Ask(t.Context(), draftTo("bob", fmt.Sprint(i)))
			if err != nil || string(answer.Body) != fmt.Sprint(i) {
				t.Errorf("%d got %q, %v", i, answer.Body, err)
			}
		})
	}
	askers.Wait()
	if got := history(t, p.alice, client.HistoryQuery{}); len(got) != 60 {
		t.Errorf("%d answers came", len(got))
	}
}

func TestHistoryHasWhatWasSentFromTheFolder(t *testing.T) {
	t.Parallel()
	p := startPair(t, "WAYPOST_ROUTER_RETENTION=1h")
	alice := inFolder(t, p.alice)
	register(t, p.client, "carol")
	long := strings.Repeat("secret", 20_000)
	keyed := client.Draft{To: []string{"carol"}, Body: []byte(long), Key: "k"}
	for _, step := range []struct {
		from  *client.Agent
		draft client.Draft
	}{{alice, draftTo("bob", "one")}, {p.bob, draftTo("alice", "two")}, {alice, draftTo(p.bob.DID(), "three")}, {alice, keyed}, {alice, keyed}} {
		_, err := step.from.Send(t.Context(), step.draft)
		must(t, err)
		p.Clock.Advance(time.Second)
	}
	logs, _ := filepath.Glob(strings.TrimSuffix(alice.KeyFile(), ".json") + ".sent/router/*")
	kept, err := os.ReadFile(logs[0])
	must(t, err)
	if strings.Contains(string(kept), "secret") || strings.Contains(string(kept), "c2VjcmV0") {
		t.Error("a copy is not sealed")
	}
	must(t, os.WriteFile(logs[0], append(kept, "\n1 torn"...), 0o600))
	send(t, alice, "bob", "four")

	check := func(agent *client.Agent, query client.HistoryQuery, want string) {
		t.Helper()
		got := strings.ReplaceAll(bodies(history(t, agent, query)), long, "long")
		if got != want {
			t.Errorf("got %.200q, want %q", got, want)
		}
	}
	check(alice, client.HistoryQuery{}, "four long three two one")
	check(alice, client.HistoryQuery{Filter: client.Filter{With: "bob"}}, "four three two one")
	check(alice, client.HistoryQuery{Since: p.Clock.Now().Add(-time.Hour), Filter: client.Filter{With: "carol"}}, "long")
	check(p.alice, client.HistoryQuery{}, "two")
	if last := history(t, alice, client.HistoryQuery{})[0]; !last.Sent || !slices.Equal(last.ToNames, []string{"bob"}) {
		t.Errorf("got %+v", last)
	}
	p.Clock.Advance(2 * time.Hour)
	check(alice, client.HistoryQuery{}, "three")
	p.Clock.Advance(48 * time.Hour)
	check(alice, client.HistoryQuery{}, "three")
	if _, err := os.Stat(logs[0]); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the expired copies are still there: %v", err)
	}
}

func TestACursorOfTheFirstReleaseIsImportedOnce(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	must(t, p.bob.Ping(t.Context()))
	send(t, p.alice, "bob", "one", "two", "three")
	withCursor := func(cursor string) (client.Folder, string) {
		folder := client.Folder(t.TempDir())
		bob, err := folder.Import(p.bob)
		must(t, err)
		path := strings.TrimSuffix(bob.KeyFile(), ".json") + ".cursor"
		must(t, os.WriteFile(path, []byte(`{"format":1,"value":`+cursor+`}`), 0o600))
		return folder, path
	}
	check := func(folder client.Folder, want string) {
		t.Helper()
		bob, err := folder.Load(p.client, "bob")
		must(t, err)
		unread(t, bob, client.Query{}, want)
	}
	for _, invalid := range []string{`{"poll":"nonsense","skip":2}`, `{"skip":99}`, `{"skip":-1}`, `{"sk`, `{"poll":"` + strings.Repeat("x", 1<<20) + `"}`} {
		folder, _ := withCursor(invalid)
		check(folder, "one two three")
	}
	folder, path := withCursor(`{"skip":2}`)
	check(folder, "three")
	must(t, os.WriteFile(path, []byte(`{"format":1,"value":{"skip":3}}`), 0o600))
	check(folder, "three")
	behind, _ := withCursor(`{"skip":1}`)
	check(behind, "three")
}

func TestAKeyLineIsTheWholeIdentity(t *testing.T) {
	t.Parallel()
	p, other := startPair(t), startPair(t)
	line := p.bob.ExportKey()
	send(t, p.alice, "bob", "hello")
	for _, written := range []string{"\ufeff" + line + "\r\n", `"` + line + `"`, "export WAYPOST_KEY='" + line + "'", line[:76] + "\n" + line[76:]} {
		key, err := client.ParseKeyLine(written)
		must(t, err)
		bob, err := key.Dial(t.Context(), "", client.Options{})
		must(t, err)
		unread(t, bob, client.Query{}, "hello")
		bob.Client().Close()
		_, err = key.Dial(t.Context(), other.URL.String(), client.Options{})
		wantError(t, err, client.ErrRegistryChanged)
	}
	for _, wrong := range []string{"", testbed.Credential, line[:len(line)/2], "waypost-key-2.e30", "waypost-key-1.e30"} {
		_, err := client.ParseKeyLine(wrong)
		wantError(t, err, client.ErrInvalid)
	}
}

func TestAnAgentComesFromTheEnvironment(t *testing.T) {
	p, other := startPair(t), startPair(t)
	send(t, p.alice, "bob", "hello")
	t.Setenv(client.KeyVariable, p.bob.ExportKey())
	for _, url := range []string{"", p.URL.String() + "\n"} {
		t.Setenv(client.URLVariable, url)
		bob, err := client.FromEnv(t.Context(), client.Options{})
		must(t, err)
		unread(t, bob, client.Query{}, "hello")
		bob.Client().Close()
	}

	t.Setenv(client.URLVariable, other.URL.String())
	_, err := client.FromEnv(t.Context(), client.Options{})
	wantError(t, err, client.ErrRegistryChanged)

	for _, wrong := range []string{"", testbed.Credential} {
		t.Setenv(client.KeyVariable, wrong)
		_, err := client.FromEnv(t.Context(), client.Options{})
		wantError(t, err, client.ErrInvalid)
	}
}
