"""The objectives: what training optimises, stops on and is judged by."""
