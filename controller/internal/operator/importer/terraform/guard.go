package terraform

import (
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// guarded charges for a function beforehand, where its result or its work can dwarf its arguments.
func (r *run) guarded(at hcl.Range, fn function.Function, size func([]cty.Value) int) function.Function {
	spec := specOf(func(args []cty.Value) (cty.Value, error) {
		if r.meter.left -= size(args) / 64; r.meter.left < 0 {
			r.meter.stop(at, "a function would make too much")
			return cty.DynamicVal, nil
		}
		return fn.Call(args)
	})
	spec.Params, spec.VarParam = fn.Params(), fn.VarParam()
	return function.New(spec)
}

// tooMuch is more than the whole budget, yet far from overflowing.
const tooMuch = 128 * budget

func sizeOf(v cty.Value) int {
	switch {
	case !v.IsKnown() || v.IsNull():
		return 1
	case v.Type() == cty.String:
		return len(v.AsString()) + 1
	case v.CanIterateElements():
		return v.LengthInt() + 1
	default:
		return 1
	}
}

func product(args []cty.Value) int {
	total := 1
	for _, arg := range args {
		total = min(total*sizeOf(arg), tooMuch)
	}
	return total
}

var wideVerb = regexp.MustCompile(`%[^a-zA-Z%]*\d{4}`)

func formatSize(args []cty.Value) int {
	if !args[0].IsKnown() {
		return 0
	}
	if wideVerb.MatchString(args[0].AsString()) {
		return tooMuch
	}
	widest, longest := 1, 1
	for _, arg := range args[1:] {
		if arg.CanIterateElements() {
			longest = max(longest, sizeOf(arg))
		}
		widest = max(widest, len(arg.GoString()))
	}
	return longest * (sizeOf(args[0]) + strings.Count(args[0].AsString(), "%")*widest)
}

func indentSize(args []cty.Value) int {
	spaces, _ := args[0].AsBigFloat().Int64()
	return int(min(max(spaces, 0), tooMuch)) * (strings.Count(args[1].AsString(), "\n") + 1)
}

func replaceSize(args []cty.Value) int {
	places := strings.Count(args[0].AsString(), args[1].AsString())
	if strings.HasPrefix(args[1].AsString(), "/") {
		places = sizeOf(args[0])
	}
	return places * sizeOf(args[2])
}
