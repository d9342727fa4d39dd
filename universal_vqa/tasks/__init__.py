"""What is learned: answering from labels or from captions, the detector and the rewriter."""
