package report

// BaseCSS returns the colours and type that every page shares. The benchmark's
// page is a package apart, so that a test that writes a history's page does not
// compile the load generator.
func BaseCSS() string { return baseCSS }
