"""What every package needs: safe reads and writes, bounded parsers and lazy exports."""
