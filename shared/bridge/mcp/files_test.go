package mcp

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/waypost/waypost/shared/client"
)

func TestFilesStayInTheirFolder(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a link needs privileges on Windows")
	}
	t.Parallel()
	w, outside := newTeam(t), t.TempDir()
	dir := filepath.Join(outside, "work")
	w.folder = client.Folder(filepath.Join(dir, ".waypost"))
	alice, bob := w.agent("alice"), w.host("bob", func(c *Config) { c.Files = dir })
	secret := filepath.Join(outside, "secret")
	must(t, os.WriteFile(secret, []byte("secret"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "a, b.txt"), []byte("fine"), 0o600))
	must(t, os.Symlink("../secret", filepath.Join(dir, "link")))
	must(t, os.Symlink(".waypost/agents", filepath.Join(dir, "keys")))
	key, err := filepath.Rel(filepath.Join(dir, ".waypost", "agents"), alice.KeyFile())
	must(t, err)

	for _, path := range []string{secret, "../secret", "link", ".", "missing", alice.KeyFile(), "keys/" + key, "keys/../agents/" + key} {
		bob.wantFailure("send_message", args{"to": "alice", "text": "", "files": path}, "cannot attach")
	}
	bob.call("send_message", args{"to": "alice", "text": "", "files": []string{"a, b.txt", filepath.Join(dir, "a, b.txt")}})
	if got := w.host("alice").call("read_messages", nil); len(got.Messages) != 1 || len(got.Messages[0].Attachments) != 2 {
		t.Errorf("alice got %s", got.text)
	}

	_, err = alice.Send(t.Context(), client.Draft{To: []string{"bob"}, Files: []client.File{{Name: "../../../secret", Content: strings.NewReader("new"), Size: 3}}})
	must(t, err)
	ref := bob.call("read_messages", nil).refs()[0]
	must(t, os.Symlink(outside, filepath.Join(dir, ".received")))
	bob.wantFailure("save_files", args{"ref": ref}, ".received")
	must(t, os.Remove(filepath.Join(dir, ".received")))
	must(t, os.Mkdir(filepath.Join(dir, ".received"), 0o700))
	must(t, os.Symlink(outside, filepath.Join(dir, ".received", ref)))
	bob.wantFailure("save_files", args{"ref": ref}, ".received")
	must(t, os.Remove(filepath.Join(dir, ".received", ref)))

	paths := bob.call("save_files", args{"ref": ref}).Paths
	if saved, err := os.ReadFile(filepath.Join(dir, ".received", ref, "secret")); string(saved) != "new" || len(paths) != 1 {
		t.Errorf("saved %v: %q, %v", paths, saved, err)
	}
	if around, _ := os.ReadDir(outside); len(around) != 2 {
		t.Errorf("outside the folder are %v", around)
	}
}

func TestSavedFilesAreNotTakenForTheProjectsOwn(t *testing.T) {
	t.Parallel()
	w, dir := newTeam(t), t.TempDir()
	bob := w.host("bob", func(c *Config) { c.Files = dir })
	draft := client.Draft{To: []string{"bob"}}
	for _, name := range []string{"conftest.py", "CLAUDE.md", ".claude.local.md", "sub/AGENTS.md", "notes.md"} {
		draft.Files = append(draft.Files, client.File{Name: name, Content: strings.NewReader("x"), Size: 1})
	}
	_, err := w.agent("alice").Send(t.Context(), draft)
	must(t, err)
	ref := bob.call("read_messages", nil).refs()[0]

	var want []string
	for _, name := range []string{"conftest.py", "CLAUDE.md.txt", "claude.local.md.txt", "AGENTS.md.txt", "notes.md"} {
		want = append(want, filepath.Join(dir, ".received", ref, name))
	}
	if got := bob.call("save_files", args{"ref": ref}).Paths; !slices.Equal(got, want) {
		t.Errorf("saved %q, want %q", got, want)
	}
}

func TestAReplyThatIsRepeatedWithItsKeyArrivesOnce(t *testing.T) {
	t.Parallel()
	w, dir := newTeam(t), t.TempDir()
	alice, withFiles := w.agent("alice"), func(c *Config) { c.Files = dir }
	must(t, os.WriteFile(filepath.Join(dir, "fix"), []byte("one"), 0o600))
	for _, address := range []string{"bob", w.agent("bob").DID()} {
		bob := w.host("bob", withFiles)
		send(t, alice, address, "may I merge?")
		ref := bob.call("read_messages", nil).refs()[0]
		answer := args{"ref": ref, "text": "yes", "files": "fix", "key": "merge for " + address}
		bob.call("reply", answer)
		bob.call("reply", answer)
		w.host("bob", withFiles).call("reply", answer)
		bob.wantFailure("reply", args{"ref": ref, "text": "no", "key": answer["key"]}, "key")

		// Without a key, the same words may well be meant again.
		for _, text := range []string{"go on", "wait", "go on"} {
			bob.call("reply", args{"ref": ref, "text": text})
		}
		page, err := alice.Look(t.Context(), client.Query{})
		must(t, err)
		var got []string
		for _, message := range page.Messages {
			got = append(got, string(message.Body))
			must(t, alice.Acknowledge(t.Context(), message.Ref))
		}
		if want := []string{"yes", "go on", "wait", "go on"}; !slices.Equal(got, want) {
			t.Errorf("by %s, alice got %q", address, got)
		}
	}
}
