// Package layering tests the rules about which package may import which.
package layering
