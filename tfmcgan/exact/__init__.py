"""Learned chains with detailed balance (after Song, Zhao and Ermon, A-NICE-MC, 2017)."""
