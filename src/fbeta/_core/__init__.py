"""What every layer needs: measures, sets, streams, kernels' tools, messages and safe writes."""
