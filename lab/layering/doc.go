// Package layering tests the rules about which package may import which, and change which part of the record.
package layering
