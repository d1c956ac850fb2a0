package functions

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/gofrs/flock"
)

const packages = "github.com/waypost/waypost/functions/"

// Tags leaves out the RPC mode of Lambda's library. Its reflection would have the
// linker keep every exported method, used or not.
const Tags = "-tags=lambda.norpc"

// Build cross-compiles every function for Lambda into dir/NAME/bootstrap. The
// same source gives the same bytes, so an unchanged function is not redeployed.
func Build(ctx context.Context, dir, architecture string) error {
	return build(ctx, dir, []string{"GOOS=linux", "GOARCH=" + architecture}, "-trimpath")
}

// BuildForHost is Build for this machine, with flags that let it share the
// compiled packages of `go test`.
func BuildForHost(ctx context.Context, dir string) error { return build(ctx, dir, nil) }

func build(ctx context.Context, dir string, env []string, flags ...string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, ".lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	// One command compiles the packages once and links the binaries side by
	// side. They stay in linked, so that the next build can skip fresh ones.
	linked := filepath.Join(dir, ".linked")
	cmd := exec.CommandContext(ctx, "go", "build", Tags, "-buildvcs=false", "-ldflags=-s -w", "-o", linked+string(filepath.Separator))
	cmd.Args = append(cmd.Args, flags...)
	for _, f := range All {
		cmd.Args = append(cmd.Args, packages+f.Name)
	}
	cmd.Env = append(append(os.Environ(), "CGO_ENABLED=0"), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building the functions: %w\n%s", err, output)
	}
	for _, f := range All {
		if err := place(filepath.Join(linked, f.Name), filepath.Join(dir, f.Name, "bootstrap")); err != nil {
			return err
		}
	}
	return nil
}

// place leaves an unchanged binary alone, since a local stack may be running it.
func place(binary, bootstrap string) error {
	// Lambda runs it as another user, whatever the builder's umask.
	if err := errors.Join(os.Chmod(binary, 0o755), os.MkdirAll(filepath.Dir(bootstrap), 0o755)); err != nil {
		return err
	}
	built, _ := os.Stat(binary)
	if placed, err := os.Stat(bootstrap); err == nil && os.SameFile(built, placed) {
		return nil
	}
	if err := os.RemoveAll(bootstrap); err != nil {
		return err
	}
	return os.Link(binary, bootstrap)
}
