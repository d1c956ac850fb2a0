package console

import (
	"context"
	"net/http"
	"slices"
	"strconv"

	"github.com/waypost/waypost/shared/anp"
	"github.com/waypost/waypost/shared/core/audit"
	"github.com/waypost/waypost/shared/operator"
)

type auditContent struct {
	Query string
	// Days is how far back the page goes. Zero is all the way.
	Days    int
	Entries []audit.Entry
	Pager   pager
}

func (c *Console) auditPage(r *http.Request) (page, error) {
	query := r.URL.Query()
	days, err := strconv.Atoi(query.Get("days"))
	if err != nil || days < 0 {
		days = 7
	}
	var period operator.AuditQuery
	if days > 0 {
		const century = 36_500
		period.Since = c.operator.Now().AddDate(0, 0, -min(days, century))
	}
	entries, err := c.operator.Audit(r.Context(), period)
	if err != nil {
		return page{}, err
	}
	content := auditContent{Query: query.Get("q"), Days: days}
	shown := page{template: "audit", Title: "Audit trail", Section: "audit", Content: &content, reads: len(entries)}
	search := wordsOf(content.Query)
	entries = slices.DeleteFunc(entries, func(e audit.Entry) bool { return !search.match(e.Who, e.Action, e.Subject, e.Detail) })
	slices.Reverse(entries)
	content.Entries, content.Pager = paginate(entries, query)
	for i, e := range content.Entries {
		content.Entries[i].Who, content.Entries[i].Subject = c.shortName(r.Context(), e.Who), c.shortName(r.Context(), e.Subject)
	}
	return shown, nil
}

// shortName stands in for the DID of one of the deployment's agents. Any other
// text stays as it is, and so does a DID that cannot be looked up.
func (c *Console) shortName(ctx context.Context, text string) string {
	if !anp.IsDID(text) {
		return text
	}
	agent, err := c.operator.FindAgent(ctx, text)
	if err != nil {
		return text
	}
	return string(agent.AgentName) + ", by ANP"
}
