package registry

import (
	"context"
	"encoding/hex"
	"errors"
	"time"

	"github.com/waypost/waypost/shared/sharness"
	"github.com/waypost/waypost/shared/store"
)

// Carried lists the kinds of record that a restore copies from the data that it
// replaces, so that no request can be replayed.
func Carried() []string { return []string{string(nonces)} }

// ListedIDs returns the ID of every agent that holds its name. It reads no card.
func (dir *Directory) ListedIDs(ctx context.Context) ([]sharness.AgentID, error) {
	return dir.ids(ctx, listedCards)
}

// ReleasedIDs returns the IDs of the other agents.
func (dir *Directory) ReleasedIDs(ctx context.Context) ([]sharness.AgentID, error) {
	return dir.ids(ctx, releasedCards)
}

func (dir *Directory) ids(ctx context.Context, list store.Kind[store.Raw]) (ids []sharness.AgentID, _ error) {
	err := store.Each(ctx, dir.store, list.Partition(), func(record store.Record) error {
		id, err := hex.DecodeString(record.Key.Sort)
		if err != nil || len(id) != len(sharness.AgentID{}) {
			return &store.DamagedError{Key: record.Key}
		}
		ids = append(ids, sharness.AgentID(id))
		return nil
	})
	return ids, err
}

// Holder returns the agent that has another's key, or nil if there is none. An
// earlier restore may have given it another ID.
func (dir *Directory) Holder(ctx context.Context, other *Agent) (*Agent, error) {
	record, err := dir.store.Get(ctx, holderKey(other.PublicKey))
	if err != nil || !record.Found() {
		return nil, err
	}
	return dir.Find(ctx, string(record.Value))
}

// ErrNameHeld means that an agent cannot be adopted, since another key has its name.
var ErrNameHeld = errors.New("another key has the name")

// Adopt copies an agent, with its status, into a restored store that lacks its key
// and is not yet being served. If its name is held, a revoked one comes as released.
func (dir *Directory) Adopt(ctx context.Context, agent *Agent, entry store.Write) error {
	holder, err := dir.Named(ctx, agent.AgentName)
	switch {
	case err != nil:
		return err
	case holder == nil || holder.AgentID == agent.AgentID: // a table can hold part of a registration
		return dir.store.Commit(ctx, enrolment(agent, store.Put, entry))
	case agent.Status == Revoked:
		return dir.AdoptReleased(ctx, agent, entry)
	}
	return ErrNameHeld
}

// AdoptReleased is Adopt for an agent whose name was released.
func (dir *Directory) AdoptReleased(ctx context.Context, agent *Agent, entry store.Write) error {
	return store.Apply(ctx, dir.store,
		store.Put(holderKey(agent.PublicKey), []byte(agent.AgentID.String()), time.Time{}),
		store.Put(agentKey(agent.AgentID), agentRecords.Encode(agentRecord{agent.JWS, Revoked}), time.Time{}),
		markReleased(agent), entry)
}
