"""What every task builds on."""
