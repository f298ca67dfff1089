# What `cmake --install` puts in place, and the .deb that the `package` target makes of it.
include(GNUInstallDirs)

set(manual_page ${CMAKE_BINARY_DIR}/sluice.1)
configure_file(${CMAKE_CURRENT_LIST_DIR}/sluice.1.in ${manual_page} @ONLY)
file(ARCHIVE_CREATE OUTPUT ${manual_page}.gz PATHS ${manual_page} FORMAT raw COMPRESSION GZip)

install(TARGETS sluice)
install(FILES ${manual_page}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/completion.bash RENAME sluice
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/sluice.service DESTINATION lib/systemd/system)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ${CMAKE_CURRENT_LIST_DIR}/etc DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The sluice project")
set(CPACK_PACKAGE_DESCRIPTION
    "Stateless workers take tool calls from Kafka or Redis Streams, run them on
PostgreSQL, MySQL, MariaDB, SQLite, MongoDB or SQL Server with logins from
HashiCorp Vault, and publish replies and audit records.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
include(CPack)
