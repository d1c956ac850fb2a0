package testbed

import (
	"regexp"
	"testing"

	"github.com/waypost/waypost/shared/sharness/registry"
	"github.com/waypost/waypost/shared/store"
)

// SetStatus changes an agent's status in the store, behind every cache.
func SetStatus(t testing.TB, s store.Store, a *Agent, status registry.Status) {
	t.Helper()
	record, err := s.Get(t.Context(), store.Key{Partition: "agent#" + a.AgentID.String()})
	if err != nil {
		t.Fatal(err)
	}
	value := regexp.MustCompile(`"status":"\w+"`).ReplaceAll(record.Value, []byte(`"status":"`+status+`"`))
	if err := store.Apply(t.Context(), s, record.Replace(value, record.Expires)); err != nil {
		t.Fatal(err)
	}
}
