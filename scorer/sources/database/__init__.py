"""What the readers of research databases share: streamed tables, stays, infusions and ventilation."""
