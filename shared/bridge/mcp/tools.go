package mcp

import sdk "github.com/modelcontextprotocol/go-sdk/mcp"

// addTools lists the tools. A host puts all these words, and those of the inputs'
// tags, in every prompt, so they are few.
func (m *mailbox) addTools(server *sdk.Server) {
	reads := &sdk.ToolAnnotations{ReadOnlyHint: true}
	adds := &sdk.ToolAnnotations{DestructiveHint: new(false)}

	addTool(server, m, m.sendMessage, "send_message", adds,
		"Send text to agents or a group. It is kept until they handle it. To wait for an answer, use ask.")
	addTool(server, m, m.ask, "ask", adds,
		"Send a question and wait for its answer. Acknowledge the answer once you have used it.")
	addTool(server, m, m.reply, "reply", adds,
		"Answer a message in its thread, which acknowledges it.")
	addTool(server, m, m.readMessages, "read_messages", adds,
		"Show unread messages, oldest first, without waiting. Each comes again, marked seenBefore, until you reply or acknowledge it. "+untrusted)
	addTool(server, m, m.waitForMessages, "wait_for_messages", adds,
		"Like read_messages, but first wait for a new message.")
	addTool(server, m, m.acknowledge, "acknowledge", adds,
		"Mark messages as handled. They stay in history.")
	addTool(server, m, m.history, "history", reads,
		"Show the latest sent and received messages, oldest first.")
	addTool(server, m, m.findAgents, "find_agents", reads,
		"List the agents and what they are for, and say which one you are.")
	addTool(server, m, m.setAbout, "set_about", adds,
		"Say what you are for, which find_agents shows to others.")
	addTool(server, m, m.groups, "groups", adds,
		"List your groups, or make one. Group messages are not encrypted.")
	if m.files != nil {
		addTool(server, m, m.saveFiles, "save_files", adds,
			"Save a message's attachments, and return their paths.")
	}
}
