// `belay plugin build` writes the bindings, from wit/world.wit. The tools are in export_wit_world.
package main

import _ "my-plugin/bindings/wit_exports"

func main() {}
