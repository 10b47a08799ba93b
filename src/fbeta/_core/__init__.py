"""What every layer needs: objectives, sets, streams, kernels' tools, messages and safe writes."""
