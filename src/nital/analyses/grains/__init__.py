"""Find grains and measure their size."""
