package mcp

import (
	"encoding/base64"
	wire "encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/waypost/waypost/shared/client"
)

// The tap of every host checks the size of its answers.

// readInParts returns the whole body of a message, given its first part.
func readInParts(h *host, part view) (body string) {
	h.t.Helper()
	for {
		if part.Text != nil {
			body += *part.Text
		}
		decoded, err := base64.StdEncoding.DecodeString(part.Base64)
		must(h.t, err)
		body += string(decoded)
		if part.NextOffset == 0 {
			return body
		}
		part = h.call("read_messages", args{"ref": part.Ref, "offset": part.NextOffset}).Messages[0]
	}
}

func TestALongMessageIsReadInParts(t *testing.T) {
	t.Parallel()
	w := newTeam(t)
	alice, sender, bob := w.agent("alice"), w.host("alice"), w.host("bob")
	for _, body := range []string{
		strings.Repeat("if a < b && c {\n", 2500), strings.Repeat("你好🙂é", 4000), strings.Repeat("\x00\"\\\u2028", 2000), strings.Repeat("\xff\x80", 15_000),
	} {
		send(t, alice, "bob", body, "urgent")
		out := bob.call("read_messages", nil)
		if len(out.Messages) != 2 || out.Messages[0].Size != len(body) || *out.Messages[1].Text != "urgent" || !strings.Contains(out.Next, "offset") {
			t.Fatalf("read %.300s", out.text)
		}
		if strings.Contains(out.text, `\u003c`) || strings.Contains(out.text, `\u0026`) {
			t.Errorf("code is escaped: %.300s", out.text)
		}
		if readInParts(bob, out.Messages[0]) != body {
			t.Errorf("the parts of %.20q are not the message", body)
		}
		if readInParts(sender, sender.call("history", args{"limit": 2}).Messages[0]) != body {
			t.Errorf("the parts of %.20q are not the sent copy", body)
		}
		bob.wantFailure("read_messages", args{"ref": out.Messages[0].Ref, "offset": len(body) + 1}, "past the end")
		bob.call("acknowledge", args{"refs": out.refs()})
	}
}

func TestAMessageThatFitsAnAnswerIsNotCut(t *testing.T) {
	t.Parallel()
	w := newTeam(t)
	alice, bob := w.agent("alice"), w.host("bob")
	long := strings.Repeat("x", 12_000)
	send(t, alice, "bob", long, long)
	first := bob.wantTexts("read_messages", nil, long)
	if second := bob.wantTexts("read_messages", args{"acknowledge": first.refs()}, long); !first.More || second.More {
		t.Errorf("more is %v, then %v", first.More, second.More)
	}
}

func TestASenderCannotSwellAnAnswer(t *testing.T) {
	t.Parallel()
	w := newTeam(t)
	alice, bob := w.agent("alice"), w.host("bob", func(c *Config) { c.Files = t.TempDir() })
	draft := client.Draft{
		To: []string{"bob"}, Thread: strings.Repeat("<", 256), ContentType: strings.Repeat("&", 256),
		Extra: []byte(`{"a":"` + strings.Repeat("<", 20_000) + `"}`), Body: []byte(strings.Repeat("\x01", 50_000)),
	}
	for range 32 {
		draft.Files = append(draft.Files, client.File{Name: strings.Repeat("&", 1024), Content: strings.NewReader("x"), Size: 1})
	}
	_, err := alice.Send(t.Context(), draft)
	must(t, err)
	send(t, alice, "bob", "urgent")
	out := bob.call("read_messages", nil)
	if len(out.Messages) != 2 || !out.Messages[0].Abridged || out.Messages[0].From != "alice" {
		t.Fatalf("read %.300s", out.text)
	}
	ref := out.Messages[0].Ref
	bob.call("read_messages", nil)
	bob.call("read_messages", args{"ref": ref})
	bob.call("history", nil)
	bob.call("save_files", args{"ref": ref})
	bob.call("reply", args{"ref": ref, "text": "no"})
	bob.wantFailure("acknowledge", args{"refs": strings.Repeat("<<<<<<<<<<<<<<<<<<<<,", 1000)}, "no message")
	bob.call("read_messages", args{"acknowledge": strings.Repeat("<<<<<<<<<<<<<<<<<<<<,", 1000)})
}

// Other hosts' senders are not held to the SDK's limits.
func TestAnyMessageFitsItsRoom(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	text := func() string {
		return strings.Repeat([]string{"a", "<", "\x00", "🙂", `"`, `\>&`, "\u2028\u2029\x7f\n"}[random.IntN(7)], []int{0, 30, 256, 5000}[random.IntN(4)])
	}
	for range 40 {
		message := view{GroupName: text(), body: text()}
		message.MessageView = client.MessageView{
			ID: text(), From: text(), ClaimedFrom: text(), Group: text(), ContentType: text(), Thread: text(), ReplyTo: text(), Extra: text(),
			Unreadable: text(), Text: &message.body, Event: &client.EventView{Type: text(), Actor: text(), Subject: text(), Previous: text()},
		}
		for range random.IntN(10) {
			message.To = append(message.To, text())
			message.Attachments = append(message.Attachments, client.FileView{Name: text(), ContentType: text()})
		}
		for _, room := range []int{leastPartRoom, listRoom} {
			part := message.part(0, room)
			text, _ := wire.Marshal(string(encode(part)))
			structured, _ := wire.Marshal(wire.RawMessage(encode(part)))
			if sizeOf(part) != len(text)+len(structured) {
				t.Fatalf("the size is given as %d, and is %d + %d", sizeOf(part), len(text), len(structured))
			}
			if sizeOf(part) > room || (*part.Text != message.body && part.NextOffset == 0) {
				t.Fatalf("%d bytes in a room of %d, and the next part is at %d", sizeOf(part), room, part.NextOffset)
			}
		}
	}
}
