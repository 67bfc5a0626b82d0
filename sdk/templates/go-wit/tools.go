// The tools that wit/world.wit describes.
package export_wit_world

import (
	"os"
	"strings"

	types "go.bytecodealliance.org/pkg/wit/types"

	world "my-plugin/bindings/wit_world"
)

func CountWords(path string) types.Result[world.Counts, world.Error] {
	bytes, err := os.ReadFile(path)
	if err != nil {
		return types.Err[world.Counts](world.Error{Message: err.Error()})
	}
	text := string(bytes)
	lines := strings.Count(text, "\n")
	if text != "" && !strings.HasSuffix(text, "\n") {
		lines++
	}
	counts := world.Counts{Words: uint32(len(strings.Fields(text))), Lines: uint32(lines)}
	return types.Ok[world.Counts, world.Error](counts)
}
