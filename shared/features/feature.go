// Package features lists all that Waypost serves, once, for the embedded server,
// the Lambda functions and restores. It is where the packages below it are wired
// together.
package features

import (
	"context"
	"errors"

	"github.com/waypost/waypost/shared/base/web"
	"github.com/waypost/waypost/shared/core/outbox"
)

// Feature is one part of the product. Each of its members may be nil. They are all
// functions or constants, so that the linker can leave a feature out of a Lambda
// function that does not name it.
type Feature struct {
	// Routes builds its routes. The context ends when the process stops serving,
	// or on Lambda, with the invocation.
	Routes func(context.Context, *Services) ([]web.Route, error)
	// Couriers carry its pushes.
	Couriers func(*Services) []outbox.Courier
	// CarryOver copies into a restored store what the data that it replaces says of
	// who may do what. That data must have gone on from the backup, unless
	// CarriesFromAnyTime is set.
	CarryOver          func(context.Context, *Services, *Carrying) error
	CarriesFromAnyTime bool
	// ListAccess comes with CarryOver. When that cannot be done, it tells the
	// operator what is in force.
	ListAccess func(context.Context, *Services, addLine) error
	// CarriedKinds lists the kinds of record that a restore copies as they are.
	CarriedKinds func() []string
	// Watchers returns those of its watchers that must never fall silent, given the
	// names of all inboxes.
	Watchers func(ctx context.Context, s *Services, inboxes []string) ([]outbox.Watcher, error)
	// AfterRestore takes back whatever it may have given out since the backup. It
	// can run twice.
	AfterRestore func(context.Context, *Services, Restore) error
	// Migrate brings its data up to date, after an upgrade from an older format and
	// when the deployment gets a new host. It can be cut short, run again, and run in
	// several processes at once, some of which are already serving. On Lambda it has
	// a few seconds at a time, and cannot read a secret or scan the table.
	Migrate func(context.Context, *Services) error
}

// Restore is what a feature is told of a restore.
type Restore struct {
	// Floor is above every sequence number that was ever issued.
	Floor uint64
	// Who is the operator, for the audit trail.
	Who string
}

// Handler builds the routes of some features into one handler.
func (s *Services) Handler(ctx context.Context, served ...Feature) (*web.Mux, error) {
	if s.Settings.PublicURL.Host == "" {
		return nil, errors.New("WAYPOST_PUBLIC_URL is not set, so no signature could be checked")
	}
	mux := &web.Mux{Log: s.Log, Metrics: s.Metrics}
	for _, feature := range served {
		if feature.Routes == nil {
			continue
		}
		routes, err := feature.Routes(ctx, s)
		if err != nil {
			return nil, err
		}
		mux.Routes = append(mux.Routes, routes...)
	}
	return mux, nil
}

// Worker returns a worker with the couriers of every feature.
func (s *Services) Worker() *outbox.Worker {
	var couriers []outbox.Courier
	for _, feature := range All() {
		if feature.Couriers != nil {
			couriers = append(couriers, feature.Couriers(s)...)
		}
	}
	return outbox.NewWorker(s.Process, s.Inboxes, couriers...)
}

// AfterRestore runs that step of every feature.
func (s *Services) AfterRestore(ctx context.Context, restore Restore) error {
	for _, feature := range All() {
		if feature.AfterRestore == nil {
			continue
		}
		if err := feature.AfterRestore(ctx, s, restore); err != nil {
			return err
		}
	}
	return nil
}
