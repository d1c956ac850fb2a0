package layout

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/waypost/waypost/infra/functions"
	"github.com/waypost/waypost/internal/reference"
)

func goTool(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir = reference.Root()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("go %v: %v\n%s", args, err, output)
	}
	return string(output)
}

// Every function imports the one list of features, and a cold start pays for all
// that the linker keeps of it.
func TestSendLinksNoOtherFeature(t *testing.T) {
	sources(t, "functions", "shared") // a change to any of them runs this test again
	binary := filepath.Join(t.TempDir(), "send")
	goTool(t, "build", functions.Tags, "-buildvcs=false", "-ldflags=-w", "-o", binary, "./functions/send")
	symbols := goTool(t, "tool", "nm", binary)

	if !regexp.MustCompile(`(?m)/features\.Router$`).MatchString(symbols) {
		t.Fatal("the symbols do not even name the Router")
	}
	for _, feature := range regexp.MustCompile(`(?m) [BD] \S+/features\.([A-Z]\w+)$`).FindAllStringSubmatch(symbols, -1) {
		if feature[1] != "Router" {
			t.Errorf("send links the feature %s", feature[1])
		}
	}
}
