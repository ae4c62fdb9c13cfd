"""Every use of a private or undocumented part of `temporalio` or `a2a-sdk`. A test fails when one changes."""
