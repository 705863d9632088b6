"""DenStream (Cao, Ester, Qian and Zhou 2006)."""
