package version

import "testing"

func TestFormatTakesEveryVersionUpToItsOwn(t *testing.T) {
	format := Format{Of: "the backup", Newest: 3, IfNewer: "use a newer hkctl", IfNone: "choose another"}
	const none = "the backup names no format, so it is damaged or not hkctl's; choose another"
	for found, want := range map[int]string{
		-1: none, 0: none, 1: "", 2: "", 3: "",
		4: "the backup has format 4, and this version reads up to 3; use a newer hkctl",
	} {
		got := ""
		if err := format.Check(found); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("format %d: got %q, want %q", found, got, want)
		}
	}
}
