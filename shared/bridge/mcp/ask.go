package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/waypost/waypost/shared/client"
)

type askInput struct {
	addressing
	Text    string  `json:"text,omitempty"`
	ID      string  `json:"id,omitempty" jsonschema:"in place of text: go on waiting for this earlier question"`
	Seconds float64 `json:"seconds,omitempty" jsonschema:"default and most 45"`
}

type askOutput struct {
	// ID and Thread are the question's.
	ID     string `json:"id"`
	Thread string `json:"thread,omitzero"`
	// Status is that of the answer, or "waiting".
	Status   string `json:"status"`
	Answer   *view  `json:"answer,omitzero"`
	Progress *view  `json:"progress,omitzero"`
	remarks
}

func (m *mailbox) ask(ctx context.Context, c *call, in askInput) (*askOutput, error) {
	length, err := waitLength(in.Seconds, longestWait)
	if err != nil {
		return nil, err
	}
	question, err := m.question(ctx, in)
	if err != nil {
		return nil, err
	}
	waiting, cancel := c.within(ctx, length)
	defer cancel()
	var progress client.Message
	reply, err := m.agent.Await(waiting, question, func(latest client.Message) {
		progress = latest
		c.status.Store(new(clip(string(latest.Body), 200)))
	})
	out := &askOutput{ID: question.ID, Thread: question.Thread}
	if reply.Ref != "" {
		return m.showAnswer(ctx, out, reply), nil
	}
	goOn := howToGoOn(question, in)
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, client.ErrUnavailable) {
		// A server that has fallen silent looks like a slow answer.
		checking, cancel := context.WithTimeout(ctx, longestRead-longestWait)
		defer cancel()
		err = m.agent.Ping(checking)
	}
	if err != nil {
		return nil, fmt.Errorf("the question was sent, but the wait failed. %s The cause: %w", goOn, explainSilence(err))
	}
	out.Status, out.Next = "waiting", "No answer has come yet. "+goOn
	if progress.Ref != "" {
		out.Progress = new(m.newViewer().view(ctx, progress).part(0, firstPartRoom))
	}
	return out, nil
}

// question sends a new question, or finds an earlier one.
func (m *mailbox) question(ctx context.Context, in askInput) (client.Question, error) {
	id := strings.TrimSpace(in.ID)
	isNew := in.Text != "" || len(in.Files) > 0
	if isNew == (id != "") {
		return client.Question{}, errors.New("give either `text` for a new question, or the `id` of an earlier one")
	}
	if len(id) > maxIDBytes {
		return client.Question{}, errors.New("the `id` is not that of a question")
	}
	if question, known := m.questions.Get(id); known {
		return question, nil
	}
	draft, err := in.draft(in.Text)
	if err != nil {
		return client.Question{}, err
	}
	if !isNew {
		return m.agent.QuestionFor(ctx, id, draft)
	}
	attached, err := m.files.open(in.Files)
	if err != nil {
		return client.Question{}, err
	}
	defer attached.close()
	draft.Files = attached.files
	question, err := m.agent.SendQuestion(ctx, draft)
	if err != nil {
		return client.Question{}, err
	}
	m.questions.Add(question.ID, question)
	return question, nil
}

// maxIDBytes is above the length of any ID that the SDK makes.
const maxIDBytes = 100

func (m *mailbox) showAnswer(ctx context.Context, out *askOutput, reply client.Message) *askOutput {
	whole := m.newViewer().view(ctx, reply)
	whole.SeenBefore = m.shown.has(reply.Ref)
	answer := whole.part(0, wholeRoom)
	m.expectNextPart(answer)
	out.Status, out.Answer = string(reply.Status), &answer
	out.Next = strings.TrimSpace("Acknowledge the answer's ref once you have used it. " + adviceOnParts([]view{answer}))
	if ctx.Err() == nil {
		m.shown.record([]view{answer})
	}
	return out
}

// howToGoOn names who was asked, so that the call also works in a later process.
func howToGoOn(question client.Question, in askInput) string {
	asked := "the same `to`"
	if in.Group != "" {
		asked = "the same `group`"
	}
	return fmt.Sprintf("Do not send it again. To go on waiting, call ask with the `id` %q, %s and no `text`. read_messages will show the answer too.", question.ID, asked)
}
