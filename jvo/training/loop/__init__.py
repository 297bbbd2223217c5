"""The host's side of training: it feeds the step, and watches, previews and saves between steps."""
