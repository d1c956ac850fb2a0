package mcp

import (
	"bytes"
	wire "encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// An answer's whole line is at most 40,000 bytes, which every host shows whole.
const (
	// listRoom is what its messages, agents, groups or paths may take, by sizeOf. The
	// rest is for the frame and the remarks.
	listRoom = 35_000
	// maxRemarkSize bounds each of the few remarks.
	maxRemarkSize = 1000
)

// output is what a tool returns.
type output interface{ warn(text string) }

// remarks are the server's own words to the model. Every output has them.
type remarks struct {
	Warnings []string `json:"warnings,omitempty"`
	// Next says how to go on.
	Next string `json:"next,omitzero"`
}

func (r *remarks) warn(text string) {
	for sizeOf(text) > maxRemarkSize {
		text = clip(text, len(text)*3/4)
	}
	if !slices.Contains(r.Warnings, text) {
		r.Warnings = append(r.Warnings, text)
	}
}

// resultOf gives a value twice: as text for a model, and structured for a program.
func resultOf(value any) *sdk.CallToolResult {
	encoded := encode(value)
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: string(encoded)}}, StructuredContent: wire.RawMessage(encoded)}
}

// encode leaves < and & as they are.
func encode(value any) []byte {
	encoded, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // the types are this package's own
	}
	return encoded
}

// sizeOf is the most bytes that an item of a list adds to an answer's line: both of
// resultOf's copies, as the SDK's encoder escapes them.
func sizeOf(value any) int {
	encoded := encode(value)
	count := func(chars ...string) (n int) {
		for _, char := range chars {
			n += bytes.Count(encoded, []byte(char))
		}
		return n
	}
	// Each of these becomes six bytes.
	structured := len(encoded) + 5*count("<", ">", "&") + 3*count("\u2028", "\u2029")
	text := structured + len(`""`) + count(`"`, `\`)
	return structured + text
}

// fitting returns as many of the first items as one answer holds.
func fitting[T any](items []T) []T {
	room := listRoom
	for i, item := range items {
		room -= sizeOf(item)
		if room < 0 {
			return items[:i]
		}
	}
	return items
}

// clip shortens a text to so many bytes and an ellipsis.
func clip(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return text[:runeStart(text, bytes)] + "…"
}

// runeStart moves an offset back to the start of the character that it is in.
func runeStart(text string, offset int) int {
	for offset > 0 && offset < len(text) && !utf8.RuneStart(text[offset]) {
		offset--
	}
	return offset
}
