#compdef meanseg
_meanseg_completion() {
  eval $(env _TYPER_COMPLETE_ARGS="${words[1,$CURRENT]}" _MEANSEG_COMPLETE=complete_zsh meanseg)
}
compdef _meanseg_completion meanseg
